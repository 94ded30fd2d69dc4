"""Serving the pages."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
