"""The native code that is not one instruction's: scheduling, barriers, memory checks and recording."""
