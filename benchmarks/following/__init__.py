"""The parts that measure following MySQL's binary log."""
