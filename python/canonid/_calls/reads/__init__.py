"""What a call reads as it runs: files, folders and environment variables. They become a recording's conditions."""
