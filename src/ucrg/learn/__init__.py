"""Small learners whose fitted form is plain arrays: safe to load, and fast to run.

They take features as (F, N) float32, a row per feature, and give (K, N) scores.
"""
