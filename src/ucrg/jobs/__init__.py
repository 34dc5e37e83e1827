"""The steps that commands share: calibrating, training, predicting and fusing."""
