"""From features and labels to a fitted model: kinds, selection, cross-validation, tuning and scores."""
