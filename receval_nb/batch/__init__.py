"""Running notebooks with papermill and rendering them with nbconvert."""
