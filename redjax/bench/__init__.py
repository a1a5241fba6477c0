"""FLOPs, parameters, latency and throughput."""
