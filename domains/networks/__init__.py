"""Dense networks for policies, learners and shaping methods alike: activations, backpropagation and Adam."""
