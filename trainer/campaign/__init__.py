"""A campaign as data to learn from: records, labels, features, and what is left out."""
