"""Timings and accuracy runs. Start them from the repository root: python -m benchmarks.speed"""
