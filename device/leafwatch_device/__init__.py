"""The Raspberry Pi daemon: camera, schedule, outbox, link, modem and updates."""
