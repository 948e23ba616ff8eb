"""From recordings to a trained program: readers, cycles, labels, features, models and scores."""
