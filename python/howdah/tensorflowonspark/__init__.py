"""TensorFlowOnSpark's interface: `from howdah.tensorflowonspark import TFCluster, TFNode`."""
