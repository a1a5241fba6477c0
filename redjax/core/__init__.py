"""What every package uses: configs, process settings, threads, progress and digests."""
