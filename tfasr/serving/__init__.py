"""A server for a recogniser, with OpenAI's API for files and Vosk's protocol for live audio."""

from tfasr.serving._server import Server

__all__ = ["Server"]
