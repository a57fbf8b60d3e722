"""The airspeed velocity suite: time and peak memory of every kernel and pipeline, and start-up."""
