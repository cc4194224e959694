"""Logs in the layouts that analysts keep, turned into transitions. Nothing here knows a problem."""
