"""The fitted model: predicting, ranking, fold-in, updates and the model file."""
