"""Audio decoding, resampling, log-mel features, voice activity detection and segmentation."""
