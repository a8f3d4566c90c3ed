"""Who may reach the broker: certificates, logins and enrolment."""
