"""Model initialization: from scratch, with a transferred encoder or decoder, or from a pretrained model."""
