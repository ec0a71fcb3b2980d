from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("studies", "0006_add_sweep_to_configs")]

    operations = [
        migrations.AddField(
            model_name="study",
            name="hypothesis",
            field=models.TextField(blank=True, max_length=10000),
        ),
        migrations.AddField(
            model_name="study",
            name="conclusions",
            field=models.TextField(blank=True, max_length=10000),
        ),
    ]
