"""The Django project. It never imports torch: heavy work is a job or a probe."""
