"""The robot model of rovers, leaders and dogs: initial positions, sensors, drives, noise and obstacles."""
