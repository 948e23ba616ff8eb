"""The steps of the main job, and what they leave in the build folder."""
