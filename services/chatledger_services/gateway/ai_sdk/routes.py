"""The routes that `useChat` calls."""

from fastapi import APIRouter

router = APIRouter(prefix="/api/chat", tags=["Vercel AI SDK"])
