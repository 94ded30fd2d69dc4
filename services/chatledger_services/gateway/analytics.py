"""The routes of analytics."""

from fastapi import APIRouter

router = APIRouter(tags=["analytics"])
