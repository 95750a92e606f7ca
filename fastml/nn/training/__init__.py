"""The loop over epochs, with its losses, optimisers and batches."""
