"""The program IR, with its builder, parser, printer and structural verifier."""
