"""What a trained model is, its file formats, and the shipped weights."""
