"""Shares the machine's cores between jobs. Nothing here knows about Streamlit.

A job waits in the `line` for a seat. Seated, it borrows one of the `cores` for each short
`stretch` of training, which a `worker` process does when the server is crowded.
"""
