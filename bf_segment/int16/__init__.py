"""Matrix products in 16-bit integers, which an x86 processor does up to twice as fast as in float32."""
