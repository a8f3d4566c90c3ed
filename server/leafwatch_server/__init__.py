"""The collector: database, dashboard, alerts, rollouts and the demo."""
