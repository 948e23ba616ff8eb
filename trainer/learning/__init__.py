"""From features and labels to a fitted model: kinds, selection, validation, tuning and scores."""
