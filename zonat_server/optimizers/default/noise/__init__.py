"""The one likelihood: how a value departs from the mean, and so what each result is worth to a model."""
