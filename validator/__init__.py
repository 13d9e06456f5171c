"""The program IR, the checker that every layer shares, and its diagnostics."""
