-- One row for each product that has reviews. updated_at lets a sync see new and edited ones.
SELECT
    product_id,
    COUNT(*) AS votes,
    ROUND(AVG(stars), 2) AS average,
    MAX(updated_at) AS updated_at
FROM review
GROUP BY product_id
