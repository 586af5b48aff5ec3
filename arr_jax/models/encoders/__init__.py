"""Encoders, each of which turns a clip into one feature vector. `registry` lists them."""
