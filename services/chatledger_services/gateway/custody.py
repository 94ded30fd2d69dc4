"""The routes of custody."""

from fastapi import APIRouter

router = APIRouter(tags=["custody"])
