"""Drafts of tables from what people already have: a curl command, or an OpenAPI document."""
