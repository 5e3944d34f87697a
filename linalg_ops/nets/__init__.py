"""A multilayer perceptron, trained with its rows or its weights shared among tasks."""
