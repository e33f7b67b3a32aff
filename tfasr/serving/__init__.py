"""A server for a recogniser, with OpenAI's APIs for files and live audio, and Vosk's protocol."""

from tfasr.serving._server import Server

__all__ = ["Server"]
