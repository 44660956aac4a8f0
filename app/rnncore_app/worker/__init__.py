"""Worker processes and what runs in them. They start quickly, since none imports Streamlit."""
