"""What `spillway.torch.CachedDataset` is made of."""
