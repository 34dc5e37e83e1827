"""The methods: each fits a calibration and returns a frozen fuser."""
