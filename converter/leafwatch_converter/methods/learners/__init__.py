"""What learns from rows of features: reductions, classifiers, and the choice among them."""
