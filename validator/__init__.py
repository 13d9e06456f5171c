"""Types, op records, the engine that judges them, the IR reader and diagnostics."""
