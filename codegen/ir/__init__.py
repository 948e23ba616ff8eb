"""The integer program as plain data: its graph, ranges, proof and storage."""
