"""The ways to forecast that a `Blend` weighs against a model's free run. Each is one file here."""
