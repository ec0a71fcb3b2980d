from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0010_add_gpu_sharing"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="has_peers",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
