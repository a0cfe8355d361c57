"""Models that are trained outside the kit: a program, a model of RecBole's, or files of predictions."""
