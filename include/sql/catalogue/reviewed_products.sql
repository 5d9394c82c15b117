-- Products whose rating may have changed. A MAX(updated_at) in the summary would scan every review.
SELECT product_id AS id
FROM review
WHERE updated_at >= @since AND updated_at < @until
