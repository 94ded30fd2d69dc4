"""Chat stores behind one interface, so that the same code times ours and the peers."""
