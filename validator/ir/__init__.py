"""The program IR, with its builder, parser, printer, structural verifier and scalar analysis."""
